component "rook" {
  node_selector = { "example.com/storage" = "true" }
}
