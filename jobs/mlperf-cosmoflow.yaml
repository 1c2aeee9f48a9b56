# MLPerf Storage's cosmoflow dataset: about 1.35 TiB, as in editions up to 2.0.
#
#   srun tgen-mpi --job mlperf-cosmoflow --set files=8192 -o cosmoflow
#
# This is a DLIO workload, so --set takes any of its keys too, such as dataset.num_files_eval.
dataset:
  format: tfrecord
  num_files_train: 524288
  num_samples_per_file: 1
  record_length_bytes: 2828486
  record_length_bytes_stdev: 71311
