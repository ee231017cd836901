# Our most accurate EdgeVTP of at most 150K parameters. One recipe serves all five folds, and was
# chosen on validation data only: as recorded, with noise added, and played faster.
name: eth-ucy
dataset: {name: eth-ucy, neighbours: 8, replay_speeds: [1.5]}
train:
  batch_size: 128
  learning_rate: 0.004
  weight_decay: 0.1
  input_noise_m: 0.1
  noisy_share: 0.5
  keep: last
  seeds: [0, 1, 2]
measure: {passes: [latency, accuracy]}
objective: min_ade
models:
  - model: edgevtp
    params: {depth: 1, mlp_depth: 2, radius_m: 4}
    train: {steps: 4000}
    sweep: {modes: [1]}
  - model: edgevtp
    params: {depth: 1, mlp_depth: 2, radius_m: 4, soft_steps: 6300}
    train: {steps: 9000}
    sweep: {modes: [20]}
