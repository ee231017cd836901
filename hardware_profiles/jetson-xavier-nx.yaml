# Jetson Xavier NX: Volta GPU, two DLAs. JetPack 4.6 or 5 (TensorRT 8.2 or 8.5).
# Power modes: 10, 15 and 20 W with 2, 4 or 6 cores; 8 is 20 W with all six.
name: jetson-xavier-nx
extends: jetson
board: jetson-xavier-nx
device_tree: [p3668]
dram_bus_bits: 128
dram_peak_gbps: 59.7        # at 1866 MHz, in the 20 W modes; else 51.2
