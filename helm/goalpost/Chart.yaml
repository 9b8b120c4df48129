apiVersion: v2
name: goalpost
description: Keeps coding agents working until an independent verifier says the goal is met
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
