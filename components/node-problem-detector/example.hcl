component "node-problem-detector" {}
