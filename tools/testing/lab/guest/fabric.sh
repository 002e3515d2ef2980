# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Ports, OpenSM and the wire daemon. A port is sim1, or sim1:2 for an adapter's second.

# port_file PORT FILE: prints a file of the port's folder in sysfs.
port_file() {
	local number=1 value
	[[ $1 != *[:/]* ]] || number=${1#*[:/]}
	read -r value <"/sys/class/infiniband/${1%[:/]*}/ports/$number/$2" && echo "$value"
}

port_number() { local value && value=$(port_file "$@") && echo $((value)); }

lid() { port_number "$1" lid; }

sm_lid() { port_number "$1" sm_lid; }

gid() { port_file "$1" "gids/${2:-0}"; }

guid() {
	local value
	value=$(gid "$1") || return
	value=${value:20}
	echo "0x${value//:/}"
}

port_is() { [[ $(port_file "$2" state) == *": ${1^^}" ]]; }

# saquery or sminfo, through a port.
diag() {
	local number=1
	[[ $2 != *[:/]* ]] || number=${2#*[:/]}
	"$1" -C "${2%[:/]*}" -P "$number" "${@:3}"
}

# Each SM keeps its process id and its guid2lid here.
sm_folder() { echo "/run/opensm/${1/\//:}"; }

opensm_launch() {
	local port=$1 folder more
	shift
	folder=$(sm_folder "$port")
	mkdir -p "$folder"
	# A standby notices a dead master within seconds, and a slow guest is not taken for a dead one.
	printf '%s\n' 'sminfo_polling_timeout 2000' 'polling_retry_number 3' 'transaction_timeout 1000' \
		'long_transaction_timeout 1000' 'force_log_flush TRUE' 'sm_priority 8' "lmc $LMC" >"$folder/opensm.conf"
	read -ra more <<<"$OPENSM_ARGS"
	# Not a child of the scenario, whose `wait` would never return.
	(
		OSM_CACHE_DIR=$folder OSM_TMP_DIR=$folder setsid opensm -F "$folder/opensm.conf" -g "$(guid "$port")" \
			-f "/var/log/lab/opensm-${folder##*/}.log" "${more[@]}" "$@" </dev/null &>>/var/log/lab/opensm.log &
		echo $! >"$folder/pid"
	)
}

opensm_start() {
	local port=sim0
	[[ ${1-} != -C ]] || { port=$2 && shift 2; }
	opensm_launch "$port" "$@"
	wait_for_sm "$port"
}

opensm_restart() {
	if [[ ${1-} == -C ]]; then opensm_kill "$2"; else opensm_kill; fi
	opensm_start "$@"
}

opensm_standby() {
	opensm_launch "$1" --priority 1
	wait_for sm_is STANDBY "$1"
}

sm_is() { [[ $(diag sminfo "$2" "$(lid "$2")") == *"SMINFO_$1"* ]]; }

# sm_serves PORT [SUBNET]: SUBNET is what `wire get PORT subnet` prints.
sm_serves() {
	local own folder state value name subnet=${2:-$(wire get "$1" subnet)}
	own=$(port_file "$1" lid)
	for folder in /sys/class/infiniband/*/ports/*; do
		name=${folder#/sys/class/infiniband/} && name=${name/\/ports\//:}
		read -r state <"$folder/state"
		[[ $subnet == *"\"${name%:1}\""* && $state != *DOWN ]] || continue
		read -r value <"$folder/sm_lid"
		[[ $state == *ACTIVE && $value == "$own" ]] || fail "$folder is '$state' with SM LID $value"
	done
	# The SA is silent until the first sweep is over.
	diag saquery "$1" -t 1000 -c >/dev/null
}

wait_for_sm() { wait_for -t 1200 sm_serves "$1" "$(wire get "$1" subnet)"; }

# mad_agents FILTER...: prints how many sent those requests. The upper half of a TID names the agent.
mad_agents() { wire log "$@" | jq -s 'map(.tid[:-8]) | unique | length'; }

both_clients_asked() { (($(mad_agents --from "$1" --attr class-port-info) >= 2)); }

wait_for_clients() { wait_for both_clients_asked "$1"; }

opensm_signal() { kill "-$1" "$(<"$(sm_folder "${2:-sim0}")/pid")"; }

# opensm_end SIGNAL [PORT]
opensm_end() {
	local file pid
	file=$(sm_folder "${2:-sim0}")/pid
	[[ -e $file ]] || return 0
	pid=$(<"$file")
	rm "$file"
	kill "-$1" "$pid" 2>/dev/null || return 0
	kill -CONT "$pid" 2>/dev/null || true
	wait_for test ! -e "/proc/$pid"
}

opensm_stop() { opensm_end TERM "$@"; }

opensm_kill() { opensm_end KILL "$@"; }

move_lid() {
	local file port_guid
	file=$(sm_folder sim0)/guid2lid
	port_guid=$(guid "$1")
	opensm_kill
	touch "$file"
	sed -i "/^$port_guid /d" "$file"
	printf '%s 0x%04x 0x%04x\n\n' "$port_guid" "$2" $(($2 + (1 << LMC) - 1)) >>"$file"
	opensm_start
	wait_for prints $(($2)) lid "$1"
}

fabric_up() {
	local more
	read -ra more <<<"$WIRE_ARGS"
	modprobe -a ib_umad simhca
	wire start "$TOPOLOGY" "${more[@]}"
	opensm_start
}

fabric_down() {
	local folder
	for folder in /run/opensm/*; do
		opensm_kill "${folder##*/}"
	done
	wire stop
	rm -rf /run/opensm
}
