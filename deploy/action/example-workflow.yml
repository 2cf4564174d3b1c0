on:
  pull_request:
    types: [opened, synchronize, reopened, edited]
permissions: { contents: read, issues: read, pull-requests: write, checks: write }
concurrency: wakeline-${{ github.event.number }}
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: OWNER/wakeline/deploy/action@COMMIT
        with:
          model: openai:gpt-6.2-sol
          api-key: ${{ secrets.OPENAI_API_KEY }}
