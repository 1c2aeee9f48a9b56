# The folders and sizes of DLIO's resnet50 workload, in npz, npy or HDF5: 136 GiB.
#
#   srun tgen-mpi --job dlio-resnet50 --set files=64 -o resnet50
#
# DLIO asks for samples of 114,660 bytes, which come to 338 x 338.
# DLIO's own configuration wants TFRecord files, which the job mlperf-resnet50 makes.
params:
  files: 1024
  valid_files: 0
  subfolders: 0  # with more than 1, file i goes into folder i mod subfolders
  samples: 1251  # in a file
  # For samples of L bytes with deviation s: trunc(sqrt(L)) and s / (2 sqrt(L)).
  side: 338
  side_std: 0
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
