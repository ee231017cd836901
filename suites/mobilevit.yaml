# Lane detection on rendered roads: what the transformer, its patches and INT8 cost and buy.
# For real roads, change the dataset to {name: tusimple} or {name: culane} and train for longer.
name: mobilevit
dataset: {name: simulated-lanes, size: [320, 160]}
# On a CPU, many small steps learn more per second than fewer large ones.
train: {steps: 700, batch_size: 2, learning_rate: 0.004}
int8: {calibration_samples: 32}
models:
  - model: mobilevit
    params: {input_size: [320, 160]}
    variants:
      - {patch_size: 2, transformer_layers: 2, transformer_stride: 8}   # the defaults
      - {patch_size: 4, transformer_layers: 2, transformer_stride: 8}
      - {patch_size: 2, transformer_layers: 2, transformer_stride: 16}
      - {patch_size: 2, transformer_layers: 0, transformer_stride: 8}   # the plain CNN

  # The first variant's arguments, and so its weights, quantised three ways.
  - model: mobilevit
    label: mobilevit-int8
    params: {input_size: [320, 160], patch_size: 2, transformer_layers: 2, transformer_stride: 8}
    precisions: [int8]
    variants:
      - {}                                              # softmax and layer norm stay in float
      - {int8.float_modules: ["!*softmax", "!*norm"]}   # `!` quantises them too
      - {int8.calibration_slice: light=day}             # a narrow calibration set

  # Full size takes too long to train on a CPU, so it is measured for cost only.
  - model: mobilevit
    label: mobilevit-640x320
    params: {input_size: [640, 320]}
    weights: random
    precisions: [fp32, int8]
    variants:
      - {patch_size: 2, early_activation: relu, tiled: true}    # the defaults
      - {patch_size: 4, early_activation: relu, tiled: true}
      - {patch_size: 2, early_activation: gelu, tiled: true}
      - {patch_size: 2, early_activation: relu, tiled: false}
    exclude:
      - {precision: int8, patch_size: 4}
      - {precision: int8, early_activation: gelu}
      - {precision: int8, tiled: false}
