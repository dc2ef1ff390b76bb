# Every lesson, with its grade_ids. Gradebooks refer to them: add names, and never change one.
00-setup:
  setup can_use_gpu can_use_gpu_check which_work which_work_check next_step next_step_check works
  works_check
01-devices:
  setup gpu_device gpu_device_check equal_devices equal_devices_check is_on_gpu is_on_gpu_check
  all_gpus all_gpus_check after_set_device after_set_device_check with_index with_index_check
  gpu_or_cpu gpu_or_cpu_check pick_device pick_device_check
02-moving-tensors:
  setup square_on square_on_check copy_or_same copy_or_same_check snapshot snapshot_check
  weighted_sum weighted_sum_check repeat_product repeat_product_check mixing mixing_check
  padding_mask padding_mask_check append_ones append_ones_check numpy_median numpy_median_check
  move_batch move_batch_check hardest_images hardest_images_check move_any_batch move_any_batch_check
03-to-vs-cuda:
  setup standardize standardize_check which_gpu which_gpu_check deal_out deal_out_check
  prepare_image prepare_image_check match_scores match_scores_check total_reward total_reward_check
  under_default under_default_check make_trainable make_trainable_check
04-moving-models:
  setup predict_in_place predict_in_place_check run_model run_model_check cpu_snapshot
  cpu_snapshot_check Standardize Standardize_check TwoHeads TwoHeads_check SentenceVector
  SentenceVector_check predict_left_behind predict_left_behind_check LookBack LookBack_check
  move_training move_training_check
05-resnet18:
  setup tiny_examples name_image name_image_check replace_head replace_head_check predict_failure
  predict_failure_check train_step train_step_check accuracy accuracy_check to_picture
  to_picture_check fit fit_check
06-debugging:
  setup culprits culprits_check validation_loss validation_loss_check Reader Reader_check fit_line
  fit_line_check keep_training keep_training_check bad_labels bad_labels_check rating_loss
  rating_loss_check tagging_loss tagging_loss_check share_close share_close_check
07-checkpoints:
  setup predict_load predict_load_check load_weights load_weights_check save_portable
  save_portable_check resume resume_check without_prefix without_prefix_check predict_seeds
  predict_seeds_check fixed_noise fixed_noise_check restore_random restore_random_check
08-transfers:
  setup count_right count_right_check gpu_milliseconds gpu_milliseconds_check predict_waits
  predict_waits_check positive_mean positive_mean_check image_batch image_batch_check predict_copies
  predict_copies_check batches_on batches_on_check train_epoch train_epoch_check
09-memory:
  setup predict_counters predict_counters_check training_bytes training_bytes_check extra_peak
  extra_peak_check predict_cause predict_cause_check train_and_watch train_and_watch_check
  predict_all predict_all_check step_in_pieces step_in_pieces_check mixed_step mixed_step_check
10-multi-gpu:
  setup predict_visible predict_visible_check use_only use_only_check emptiest_device
  emptiest_device_check call_beside call_beside_check run_split run_split_check spread spread_check
  predict_parallel predict_parallel_check average_gradients average_gradients_check
11-capstone:
  setup predict_script predict_script_check my_choose_device my_choose_device_check my_make_loader
  my_make_loader_check MyClassifier MyClassifier_check my_train_step my_train_step_check
  my_train_epoch my_train_epoch_check my_evaluate my_evaluate_check my_resume my_resume_check
12-speed:
  setup product_seconds product_seconds_check predict_limits predict_limits_check contrast
  contrast_check norm_and_gate norm_and_gate_check nearest nearest_check predict_precision
  predict_precision_check fast_dtype fast_dtype_check as_batch as_batch_check score_all
  score_all_check
13-profiling:
  setup photos predict_table predict_table_check costliest_operator costliest_operator_check
  predict_bottlenecks predict_bottlenecks_check predict_workers predict_workers_check make_loader
  make_loader_check augment augment_check prefetch prefetch_check slow_train train train_check
14-fine-tuning:
  setup open_photo open_photo_check tiny_examples add_head add_head_check predict_cost
  predict_cost_check train_head train_head_check tuning_step tuning_step_check unfreeze
  unfreeze_check keep_best keep_best_check count_guesses count_guesses_check name_photos
  name_photos_check
15-apple-gpus:
  setup predict_float64 predict_float64_check since_start since_start_check majority majority_check
  restore restore_check wait_for wait_for_check predict_habits predict_habits_check fit fit_check
16-distributed:
  setup join predict_shares predict_shares_check train train_check predict_shared
  predict_shared_check accuracy accuracy_check careful_step careful_step_check save_weights
  save_weights_check accumulate accumulate_check from_slurm from_slurm_check
appendix-tensorflow: ""
