# All four families on a Jetson, under TensorRT, called at the sensor's rate.
#   bench run jetson                   on the board
#   bench run jetson --host orin-07    from another machine, which does the training
# The data is simulated, so nothing is downloaded, and the accuracies only compare precisions.
name: jetson
dataset: simulated
models:
  - model: edgevtp
    params: {modes: 6}
  - model: scalenet
  - model: wayformer
  - model: mobilevit
    params: {input_size: [320, 160]}
    sweep: {tiled: [true, false]}   # strips suit a CPU's cache; on a GPU they are more launches
    dataset: {name: simulated-lanes, size: [320, 160]}
    train: {steps: 400}
train: {steps: 600}
profiles: [jetson]                  # whichever board is there
precisions: [fp32, fp16, int8]      # int8 is `unsupported` on a Nano or TX2
measure:
  rate_hz: 10                       # between frames the GPU idles and lowers its clocks
  tail_time_s: 80                   # p99 takes 662 calls
budget:
  latency_p99_ms: {max: 100}        # one frame
