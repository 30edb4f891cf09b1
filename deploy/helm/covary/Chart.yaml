apiVersion: v2
name: covary
description: Soft sensors that know when to be trusted, served over gRPC
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
