name: wfledger gate
description: >-
  Passes if the change affects no case, or has a valid receipt. Pin it by commit, and run it after a
  checkout with `fetch-depth: 0`, in a job that can read contents and actions.

inputs:
  control-ref:
    description: The branch that the control workflow runs on
    required: true
  workflow-path:
    description: The control workflow's path
    required: true
  reference-index:
    description: The SHA-256 that base's wfledger.lock must have, if any
    default: ""
  token:
    description: A token that can read this repository's actions
    default: ${{ github.token }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@a26af69be951a213d495a4c3e4e4022e16d87065 # v5.6.0
      with:
        python-version: "3.13"
        update-environment: false
    - name: Install wfledger
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        source=$(realpath "$GITHUB_ACTION_PATH/../../..")
        if [[ "$source/" == "$(realpath "$GITHUB_WORKSPACE")"/* ]]; then
          echo "::error::The verifier must not come from the checkout. Use OWNER/NAME/...@COMMIT."
          exit 2
        fi
        cd "$RUNNER_TEMP"
        "$PYTHON" -I -m venv wfledger
        wfledger/bin/python -I -m pip install --quiet "${source}[sigstore]"
    - name: Demand a receipt for every affected case
      shell: bash
      env:
        GITHUB_TOKEN: ${{ inputs.token }}
        INFERENCE_EVIDENCE_CONTROL_REF: ${{ inputs.control-ref }}
        INFERENCE_EVIDENCE_WORKFLOW_PATH: ${{ inputs.workflow-path }}
        INFERENCE_REFERENCE_INDEX_SHA256: ${{ inputs.reference-index }}
      run: >-
        "$RUNNER_TEMP/wfledger/bin/wfledger" github gate
        --plan "$RUNNER_TEMP/plan.json" --receipt "$RUNNER_TEMP/receipt.json"
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@ea165f8d65b6e75b540449e92b4886f43607fa02 # v4.6.2
      with:
        name: inference-plan
        path: ${{ runner.temp }}/plan.json
        overwrite: true
