# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# SRP, NVMe and NFS from sim1 to sim2, and the two faults that break their connections.

KINDS=(srp nvme nfs)
declare -A paths

# NFS comes first, so that its grace period passes meanwhile.
all_storage_up() {
	paths[nfs]=$(nfs_up sim1 sim2)
	paths[srp]=$(srp_up sim1 sim2)
	paths[nvme]=$(nvme_up sim1 sim2)
}

# Starts a round trip of each kind. Each writes the time of its end to KIND.done.
start_round_trips() {
	local kind
	round_trips=()
	for kind in "${KINDS[@]}"; do
		rm -f "$kind.done"
		{
			round_trip "$kind" "${paths[$kind]}"
			echo "$EPOCHREALTIME" >"$kind.done"
		} &
		round_trips+=($!)
	done
}

await_round_trips() {
	local pid
	for pid in "${round_trips[@]}"; do wait "$pid"; done
}

# Prints how many connections sim1 has asked for since `wire clear`.
connections() { wire log --kind mad --from sim1 --attr 0x10 | jq -s 'map(select(.class == 7).tid) | unique | length'; }

# service_of KIND: prints the ServiceID.
service_of() {
	case $1 in
	srp) printf %016x "$(</sys/module/ib_srpt/parameters/srpt_service_guid)" ;;
	# The TCP port space of rdma_cm, and the port.
	nvme) printf %016x $((0x106 << 16 | 4420)) ;;
	nfs) printf %016x $((0x106 << 16 | 20049)) ;;
	ipoib) printf %016x 0 ;;
	esac
}

# requests_of KIND: prints how many path requests sim1 has sent for that ULP, repeats included.
requests_of() {
	wire log --from sim1 --attr path | jq -s --arg id "$(service_of "$1")" 'map(select(.data[:16] == $id)) | length'
}

# connections_of KIND: prints how many connections that ULP has asked for, repeats included.
connections_of() {
	wire log --kind mad --from sim1 --attr 0x10 |
		jq -s --arg id "$(service_of "$1")" 'map(select(.service_id == $id)) | length'
}

# Gives the target another LID, with I/O under way. The SM is back when this returns.
move_the_target() {
	wire hold --kind rc
	start_round_trips
	move_lid sim2 $(($(lid sim2) == 400 ? 500 : 400))
	wire release
}

# Succeeds once no queue pair of sim1 has a packet on its way to a dead port.
has_given_up() {
	local before
	before=$(wire count --kind rc --from sim1)
	sleep 3
	prints "$before" wire count --kind rc --from sim1
}

# Cuts a link between switches on the route, with I/O under way and the SM frozen, and returns when
# every connection has failed. `cut` is that link.
cut_the_route() {
	cut=$(wire route sim1 "$(lid sim2)" | sed -n 3p)
	opensm_signal STOP
	wire unlink "$cut"
	wire clear
	start_round_trips
	wait_for sent_reliably
	wait_for has_given_up
}

route_around() {
	opensm_signal CONT
	opensm_signal HUP
}

sent_reliably() { (($(wire count --kind rc --from sim1))); }
