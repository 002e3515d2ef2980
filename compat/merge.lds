/* SPDX-License-Identifier: GPL-2.0 */
/* Makes plain sections of what is left of the crates, which have one for each function. */
SECTIONS {
	.text 0 : { *(.text .text.*) }
	.rodata 0 : { *(.rodata .rodata.*) }
	.data 0 : { *(.data .data.*) }
	.bss 0 : { *(.bss .bss.*) }
	.modinfo 0 : { KEEP(*(.modinfo)) }
	.init.data 0 : { KEEP(*(.init.data)) }
	.exit.data 0 : { KEEP(*(.exit.data)) }
	.init_array 0 : { KEEP(*(.init_array .init_array.*)) }
	/DISCARD/ : { *(__patchable_function_entries .eh_frame .comment .note.gnu.property) }
}
