# A task for lm-evaluation-harness, with model-written items. `acc` is how often the happy ending is the likelier one.
task: endings
dataset_path: json
dataset_kwargs:
  data_files:
    test: docs/example/harness/endings.jsonl
test_split: test
output_type: multiple_choice
doc_to_text: start
doc_to_choice: "{{[happy, sad]}}"
doc_to_target: 0
metric_list:
  - metric: acc
