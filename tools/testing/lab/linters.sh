# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
#
# The linters that need no kernel.

sources() { find . \( -name .git -o -name target -o -path ./build -o -path ./bundle -o -path ./vendor \) -prune -o -type f "$@" -print; }

# The files of compat/kernel declare modules that are Linux's. From its input, rustfmt follows none.
check_format() {
	local file status=0
	sources -name '*.rs' ! -path './compat/kernel/*' | xargs rustfmt --check || status=1
	for file in $(sources -name '*.rs' -path './compat/kernel/*'); do
		diff "$file" <(rustfmt <"$file") || status=1
	done
	return $status
}

check_scripts() {
	local root
	# So that shellcheck finds /src/... and the guest's /lab/...
	root=$(mktemp -d)
	ln -s /src /src/tools/testing/lab/guest "$root"
	mv "$root/guest" "$root/lab"
	# The two exclusions are about functions whose arguments are optional.
	{ sources -name '*.sh' && sources -executable | xargs grep -IlE '^#!.*(/| )(ba)?sh$'; } | sort -u |
		xargs -P "$(nproc)" -n 12 shellcheck --exclude=SC2119,SC2120 --external-sources --source-path="$root"
}

# checkpatch's limit, to which rustfmt does not hold comments.
check_width() { ! grep -rnE --include='*.rs' --exclude-dir=tests --exclude='*generated*' '.{101}' compat drivers rust samples; }

check_host_code() {
	local manifest status=0
	# Each lock file marks a workspace.
	for manifest in $(sources -name Cargo.lock); do
		cargo clippy --quiet --locked --manifest-path "${manifest%.lock}.toml" --workspace --all-targets \
			-- -D warnings || status=1
	done
	return $status
}

lint_without_kernel() {
	step "lint: rustfmt" check_format
	step "lint: shellcheck" check_scripts
	step "lint: the width of the kernel's Rust" check_width
	step "lint: imports point one way" scripts/check-layers
	step "lint: clippy on host code" check_host_code
}
