# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# Builds the programs of an earlier commit against today's headers and crates.

# Starts from a copy of today's dependencies. In one folder, cargo would mistake one commit's crates
# for the other's.
build_old_command() {
	local source=$1 to=$2
	mkdir "$source/target"
	cp -a "$CARGO_TARGET_DIR/release" ${CARGO_BUILD_TARGET:+"$CARGO_TARGET_DIR/$CARGO_BUILD_TARGET"} "$source/target"
	find "$source" -name target -prune -o -name '*.rs' -exec touch {} +
	(cd "$source" && CARGO_TARGET_DIR=target cargo build --locked --release --workspace --bin ibsa)
	cp "$source/target/${CARGO_BUILD_TARGET-}/release/ibsa" "$to"
	rm -rf "$source/target"
}

# Runs git on the object stores that the sandbox mounts.
git_history() {
	local repository=/tmp/history.$BASHPID
	git init -q --bare "$repository"
	printf '%s\n' /run/git/* >"$repository/objects/info/alternates"
	git -C "$repository" "$@"
}

# add_release COMMIT TO: its samples, its udping and its command, or nothing if the history lacks it.
add_release() {
	local commit source modules command
	commit=$(git_history rev-parse -q --verify "$1^{commit}" 2>/dev/null) || return 0
	source=$(mktemp -d) modules=$(mktemp -d) command=/cache/release-$commit${CARGO_BUILD_TARGET:+-$CARGO_BUILD_TARGET}
	git_history archive "$commit" | tar -x -C "$source"

	cp -r "$source"/drivers/infiniband/ulp/udping/. "$source/samples"
	printf '%s\n' 'obj-m += udping.o' 'udping-y := udping_main.o' >>"$source/samples/Kbuild"
	/src/scripts/build-module "$KERNEL" "$source/samples" "$modules"
	add_modules "$modules" "$2"

	once "$command" "Building the command of commit $1" build_old_command "$source" "$command"
	cp "$command/ibsa" "$2"
	rm -rf "$source"
}
