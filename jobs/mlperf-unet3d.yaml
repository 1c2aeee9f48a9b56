# MLPerf Storage's unet3d dataset: about 983 GiB. Editions before 3.0 have 168 files.
#
#   srun tgen-mpi --job mlperf-unet3d --set files=168 -o unet3d
#
# This is a DLIO workload, so --set takes any of its keys too, such as dataset.num_files_eval.
dataset:
  format: npz
  num_files_train: 7200
  num_samples_per_file: 1
  record_length_bytes: 146600628
  record_length_bytes_stdev: 68341808
