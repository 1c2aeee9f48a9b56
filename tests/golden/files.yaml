seed: 7
files:
  format: npz
  splits: {train: 2, valid: 1}
  subfolders: 0
  draw: {side: "normal:mean=10,std=3"}
tensors:
  x: {dims: [side, 7], dtype: u8}
  y: {dims: [1], dtype: i64, dist: "const:value=0"}
