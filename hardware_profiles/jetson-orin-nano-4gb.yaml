# Jetson Orin Nano 4GB: half the 8GB's GPU and memory bus. JetPack 5 to 7.
# Its cache is taken to be the 8GB's.
name: jetson-orin-nano-4gb
extends: jetson
board: jetson-orin-nano-4gb
device_tree: [p3767-0004]
dram_bus_bits: 64
dram_peak_gbps: 51.2        # at 3199 MHz, in the Super modes; else 34.1
