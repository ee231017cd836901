# What ReLU in place of GELU saves and costs the lane model, in its early stages or throughout.
name: mobilevit-activations
dataset: {name: simulated-lanes, size: [320, 160], val_images: 400}
train: {steps: 700, batch_size: 2, learning_rate: 0.004, seeds: [0, 1, 2]}
measure: {passes: [latency, accuracy]}
models:
  - model: mobilevit
    params: {input_size: [320, 160]}
    variants:
      - {early_activation: gelu, activation: gelu}
      - {early_activation: relu, activation: gelu}   # the defaults
      - {early_activation: relu, activation: relu}
