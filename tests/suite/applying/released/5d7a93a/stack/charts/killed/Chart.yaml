apiVersion: v2
name: killed
version: 1.0.0
