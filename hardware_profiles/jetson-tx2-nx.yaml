# Jetson TX2 NX, TX2 4GB and TX2i: a TX2 with slower memory. JetPack 4.6 (TensorRT 8.2).
name: jetson-tx2-nx
extends: jetson
board: jetson-tx2-nx
device_tree: [p3636, p3489, p2771-0888, lightning, storm]
dram_bus_bits: 128
dram_peak_gbps: 51.2        # at 1600 MHz
unsupported_precisions: [int8]
