dataset:
  num_files_train: 1
  num_files_eval: 1
  num_samples_per_file: 3
  record_length_bytes: 100
  record_length_bytes_stdev: 40
