apiVersion: v2
name: asking
version: 1.0.0
