# Jetson Orin NX: Ampere GPU, two DLAs on the 16GB and one on the 8GB. JetPack 5 to 7.
# Power modes: 10W, 15W, 25W, MAXN and, as a Super, 40W and MAXN_SUPER.
name: jetson-orin-nx
extends: jetson
board: jetson-orin-nx
device_tree: [p3767-0000, p3767-0001]
dram_bus_bits: 128
dram_peak_gbps: 102.4       # at 3199 MHz
