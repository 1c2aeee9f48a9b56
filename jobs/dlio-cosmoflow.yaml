# The folders and sizes of DLIO's cosmoflow workload, in npz, npy or HDF5: about 1.3 TiB.
#
#   srun tgen-mpi --job dlio-cosmoflow --set files=8192 -o cosmoflow
#
# A sample has 2,828,486 bytes on average, with a deviation of 71,311.
# DLIO's own configuration wants TFRecord files, which the job mlperf-cosmoflow makes.
params:
  files: 524288
  valid_files: 0
  subfolders: 0  # with more than 1, file i goes into folder i mod subfolders
  samples: 1  # in a file
  # For samples of L bytes with deviation s: trunc(sqrt(L)) and s / (2 sqrt(L)).
  side: 1681
  side_std: 21.2
  # Try bits:compress=2,dedupe=2 for data that shrinks. --dist would change the labels too.
  data: bits

files:
  format: npz  # or --format hdf5, npz or npy
  splits: {train: files, valid: valid_files}
  subfolders: subfolders
  name: img_{index}_of_{count}.{format}
  draw:
    height: {name: normal, mean: side, std: side_std}
    width: {name: normal, mean: side, std: side_std}

# The sample axis is first in HDF5, and last in numpy's formats.
tensors:
  records_0: {formats: [hdf5], dims: [samples, height, width], dtype: u8, dist: data}
  labels: {formats: [hdf5], dims: [samples], dtype: i64, dist: "const:value=0"}
  x: {formats: [npz, npy], dims: [height, width, samples], dtype: u8, dist: data}
  y: {formats: [npz], dims: [samples], dtype: i64, dist: "const:value=0"}
