apiVersion: v2
name: greeter
description: Keeps a greeting in a ConfigMap.
version: 0.1.0
