# Jetson Orin Nano 8GB and its developer kit: Ampere GPU, no DLA. JetPack 5 to 7.
# Power modes: 7W, 15W and, as a Super, 25W and MAXN_SUPER. Mode 0 is not the fastest.
name: jetson-orin-nano
extends: jetson
board: jetson-orin-nano
device_tree: [p3767-0003, p3767-0005]
dram_bus_bits: 128
dram_peak_gbps: 102.4       # at 3199 MHz, in the Super modes; else 68.3
