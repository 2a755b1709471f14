apiVersion: v2
name: ignoring
version: 1.0.0
