seed: 8
row_group: 4
tensors:
  id: {dims: [9], dtype: i64, dist: iota}
  small: {dims: [9], dtype: i8}
  half: {dims: [9], dtype: f16}
  pixels: {dims: [9, 5, 13], dtype: u8}
  embedding: {dims: [9, 3], dtype: f32}
