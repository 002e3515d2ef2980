# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Progress messages and resumable set-up steps, shared by the scripts.

set -euo pipefail

say() { printf '==> %s\n' "$*" >&2; }

die() {
	printf 'error: %s\n' "$*" >&2
	exit 1
}

# Prints a short digest of standard input, to key a cache entry by its inputs.
digest() { sha256sum | cut -c1-12; }

# Prints the names in a file of packages, on one line.
package_list() { sed 's/#.*//' "$1" | xargs; }

# logged LOG COMMAND...: runs COMMAND into LOG, with a sign of life twice a
# minute, and shows the end of LOG if it fails.
logged() {
	local log=$1 status=0 job ticker
	shift
	# A background job keeps `set -e`, which a function on the left of `||` loses.
	"$@" >"$log" 2>&1 &
	job=$!
	(
		SECONDS=0
		while sleep 1; do
			((SECONDS % 30)) || printf '    %4ds  %.90s\n' "$SECONDS" "$(tail -n 1 "$log")" >&2
		done
	) &
	ticker=$!
	# Background jobs of a script ignore SIGINT, so pass it on as SIGTERM.
	trap 'kill "$job" "$ticker" 2>/dev/null; exit 130' INT TERM
	wait "$job" || status=$?
	trap - INT TERM
	kill "$ticker"
	wait "$ticker" || true
	if ((status)); then
		tail -n 30 "$log" >&2
		die "that step failed; the lines above end its log, $(basename "$log") in the cache"
	fi
}

# once DIR TITLE COMMAND...: runs COMMAND to fill DIR, unless an earlier run
# finished. The stamp comes last, so an interrupted step runs again, and the
# lock makes a second caller wait for the first.
once() {
	local dir=$1 title=$2
	shift 2
	[[ -e $dir.done ]] && return
	mkdir -p "$dir"
	{
		flock -n 9 || { say "Waiting for another run: $title" && flock 9; }
		[[ -e $dir.done ]] && return
		say "$title"
		logged "$dir.log" "$@"
		touch "$dir.done"
	} 9>"$dir.lock"
}

# debian_apt STATE ARCHITECTURE SUITE...: sets `apt` to the options with which apt sees only those
# suites of Debian, and keeps its lists in STATE. Fetches the lists from the archives that this host
# uses for its own release, and fails if that is not Debian.
debian_apt() {
	local state=$1 architecture=$2 suite kind archive
	mkdir -p "$state/lists/partial"
	for suite in "${@:3}"; do
		[[ $suite == *-security ]] && kind=-security || kind=
		# shellcheck disable=SC2016 # apt expands these.
		archive=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(COMPONENT) $(REPO_URI)' |
			awk -v release="^(bookworm|trixie|(old)?stable)$kind$" '$1 ~ release && $2 == "main" && !found++ { print $3 }')
		[[ $archive ]] || return
		echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $suite main"
	done >"$state/sources.list"
	# The host's hooks are for its own lists.
	printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$state/apt.conf"
	apt=(-c "$state/apt.conf" -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts=-
		-o Dir::State::Lists="$state/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$state"
		-o APT::Sandbox::User="$(id -un)" -o Acquire::Retries=3 -o Acquire::Languages=none
		-o APT::Architecture="$architecture" -o APT::Architectures="$architecture")
	apt-get -qq "${apt[@]}" update >&2
}

# The Debian release of each long-term kernel that the lab boots. Those kernels have no Rust.
# shellcheck disable=SC2034
declare -Ar LONG_TERM_SUITES=([6.1]=bookworm [6.12]=trixie)
