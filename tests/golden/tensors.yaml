# A little of each kind of array that a file can hold.
seed: 7
tensors:
  layer/w: {dims: [3, 37], dtype: bf16, dist: "normal:std=0.02"}
  window: {dims: [1Mi, 1Mi], slice: "1000000:1000002,5:25", dist: normal}
  wide: {dims: [9], dtype: f64}
  codes: {dims: [2, 16], dtype: e4m3fn, dist: normal, round: stochastic}
  blocks: {dims: [2, 32], dtype: nvfp4, dist: normal, tensor_scale: auto}
  tokens: {dims: [21], dtype: i32, dist: "zipf:n=1000"}
  mask: {dims: [11], dtype: bool, dist: "bernoulli:p=0.5"}
  rope: {dims: [3, 8], dist: "rope:base=10000"}
  ck: {dims: [2, 16], dtype: int4, engine: ck, dist: "int:min=-8,max=8"}
  philox: {dims: [12], engine: philox, dist: normal}
  empty: {dims: [0, 4]}
