# Two shards, with quantised and renamed parts, a scalar and a side file.
seed: 8
dtype: bf16
dist: normal:spread=2
max_shard_size: 400
side_files: {config.json: "{}\n"}
tensors:
  layers.{0..1}.weight:
    dims: [10, 30]
    quantize: {element: e4m3fn, block: [8, 8]}
    parts: {codes: "*", scales: "*_scale_inv"}
  experts: {dims: [3, 32], quantize: mxfp4, store_as: u8}
  gain: {dims: []}
