name: Wakeline review
description: Reviews a pull request with a model, and posts the review once. It needs no server, App or checkout.

inputs:
  model:
    description: The model, as PROVIDER:NAME. Required unless WAKELINE_AGENTS_FILE is set.
  api-key:
    description: The provider's key, from a secret.
  fail-on:
    description: Fail the job for a finding of this severity (info, warning or error) or worse, or without a complete review.
  policy:
    description: The review policy, as TOML.
  reviewer:
    description: The name in the check and the summary. Give each use of the action its own.
    default: review
  forks:
    description: Whose forks pull_request_target reviews without a maintainer's re-run, members or anyone.
    default: members

outputs:
  complete:
    description: true if the commit has a complete review, otherwise false.
    value: ${{ steps.review.outputs.complete }}
  score:
    description: The score, from 0 to 5.
    value: ${{ steps.review.outputs.score }}
  findings:
    description: The number of findings.
    value: ${{ steps.review.outputs.findings }}
  sarif:
    description: The path of the review as SARIF.
    value: ${{ steps.review.outputs.sarif }}
  run-id:
    description: The id of the run, if this job made one.
    value: ${{ steps.review.outputs.run-id }}
  record:
    description: The path of that run's record.
    value: ${{ steps.review.outputs.record }}

# The workspace may hold the pull request's files. So no script runs in it, Python ignores it and its own variables, and
# values reach a script only as variables.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.11"
        update-environment: false

    - id: plan
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        # The cache key covers Wakeline's source and the system that it is installed on.
        cd "$GITHUB_ACTION_PATH/../.."
        digest=$({
          echo "$PYTHON $RUNNER_ARCH"
          cat /etc/os-release
          find pyproject.toml constraints.txt libs services -type f -print0 | sort -z | xargs -0 sha256sum
        } | sha256sum)
        {
          echo "key=wakeline-${digest%% *}"
          echo "folder=$(mktemp -d "$RUNNER_TEMP/wakeline-job.XXXXXX")"
        } >> "$GITHUB_OUTPUT"

    - id: cache
      uses: actions/cache/restore@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.plan.outputs.key }}
        # The servers go in the second folder if the job runs as root.
        path: |
          ${{ runner.temp }}/wakeline-programs
          /var/cache/wakeline

    - id: install
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PYTHONPATH: ""
        WAKELINE_HOME: ${{ steps.plan.outputs.folder }}/home
        XDG_CACHE_HOME: ${{ runner.temp }}/wakeline-programs/servers
      run: |
        # Install Wakeline at its pinned versions, and download its servers.
        root=$(realpath "$GITHUB_ACTION_PATH/../..")
        bin=$RUNNER_TEMP/wakeline-programs/venv/bin
        "$PYTHON" -I -m venv --clear "$bin/.."
        "$bin/python" -I -m pip install --quiet --no-cache-dir --disable-pip-version-check \
          --constraint "$root/constraints.txt" uv
        "$bin/uv" pip install --quiet --no-config --no-cache --python "$bin/python" \
          --constraint "$root/constraints.txt" --build-constraint "$root/constraints.txt" "$root"
        "$bin/wakeline" ci download

    # Saved before the review, so that the cache can hold no secret and nothing of the pull request.
    - if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@27d5ce7f107fe9357f9df03efb73ab90386fccae # v5.0.5
      with:
        key: ${{ steps.plan.outputs.key }}
        path: |
          ${{ runner.temp }}/wakeline-programs
          /var/cache/wakeline

    - id: review
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        GITHUB_TOKEN: ${{ github.token }}
        MODEL_API_KEY: ${{ inputs.api-key }}
        MODEL: ${{ inputs.model }}
        FAIL_ON: ${{ inputs.fail-on }}
        POLICY: ${{ inputs.policy }}
        REVIEWER: ${{ inputs.reviewer }}
        FORKS: ${{ inputs.forks }}
        FOLDER: ${{ steps.plan.outputs.folder }}
        PYTHONPATH: ""
        WAKELINE_HOME: ${{ steps.plan.outputs.folder }}/home
        XDG_CACHE_HOME: ${{ runner.temp }}/wakeline-programs/servers
      run: |
        # Review the pull request. With exec, a cancelled job's signal reaches Wakeline, which stops the model.
        exec "$RUNNER_TEMP/wakeline-programs/venv/bin/wakeline" ci review \
          --reviewer="$REVIEWER" --forks="$FORKS" --output-folder="$FOLDER/output" \
          ${MODEL:+--model="$MODEL"} ${FAIL_ON:+--fail-on="$FAIL_ON"} ${POLICY:+--policy="$POLICY"}

    # This version of upload-artifact does not work on Enterprise Server.
    - if: >-
        !cancelled() && steps.review.outputs.record != '' &&
        (github.server_url == 'https://github.com' || endsWith(github.server_url, '.ghe.com'))
      uses: actions/upload-artifact@bbbca2ddaa5d8feaa63e36b76fdaad77386f024f # v7.0.0
      with:
        name: ${{ steps.review.outputs.artifact }}
        path: ${{ steps.review.outputs.record }}

    - id: clean
      if: always() && steps.review.outcome != 'skipped'
      shell: bash
      working-directory: ${{ runner.temp }}
      env:
        PYTHONPATH: ""
        WAKELINE_HOME: ${{ steps.plan.outputs.folder }}/home
      run: |
        # Delete the platform's data, which a self-hosted runner could otherwise keep.
        "$RUNNER_TEMP/wakeline-programs/venv/bin/wakeline" down --purge --yes
