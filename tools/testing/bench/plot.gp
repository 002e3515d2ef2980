# SPDX-License-Identifier: GPL-2.0

set terminal svg size 760, 440 font "sans,12" background "white"
set datafile separator tab
set logscale x
set xlabel "nanoseconds under emulation: median and quartiles"
set yrange [*:*] reverse
set offsets 0, 0, 0.5, 0.5
set grid xtics ytics
set key top right opaque
plot "times.tsv" using 2:0:3:4:ytic(1) with xerrorbars pointtype 7 linecolor "#0072b2" title "ibsa", \
	"" using 5:0:6:7 with xerrorbars pointtype 4 linecolor "#d55e00" title "baseline"
