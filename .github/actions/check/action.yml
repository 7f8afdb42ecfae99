name: tfdoctor check
description: Fail the job early, with the root cause, when TensorFlow cannot train in its environment.
inputs:
  python:
    description: The interpreter or environment folder to examine.
    default: python
  quick:
    description: Set to true to read files only, without importing TensorFlow.
    default: "false"
  require-gpu:
    description: Set to true to fail without a working GPU.
    default: "false"
  require-memory:
    description: Fail with less free memory than this, such as 8GiB.
    default: ""
  strict:
    description: Set to true to fail on warnings too.
    default: "false"
  ignore:
    description: Rule ids that never fail the job, separated by spaces or commas.
    default: ""
runs:
  using: composite
  steps:
    - shell: bash
      env:
        TARGET: ${{ inputs.python }}
        QUICK: ${{ inputs.quick }}
        REQUIRE_GPU: ${{ inputs.require-gpu }}
        REQUIRE_MEMORY: ${{ inputs.require-memory }}
        STRICT: ${{ inputs.strict }}
        IGNORE: ${{ inputs.ignore }}
      run: bash "$GITHUB_ACTION_PATH/check.sh"
