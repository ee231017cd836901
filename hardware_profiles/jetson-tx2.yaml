# Jetson TX2, 8 GB: Pascal GPU with no INT8, no DLA. JetPack 4.6 (TensorRT 8.2).
# Power modes: 0 (the fastest) to 4.
name: jetson-tx2
extends: jetson
board: jetson-tx2
device_tree: [p3310, p2771-0000, quill]
dram_bus_bits: 128
dram_peak_gbps: 59.7        # at 1866 MHz
unsupported_precisions: [int8]
