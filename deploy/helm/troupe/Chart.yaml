apiVersion: v2
name: troupe
description: A Troupe app as a cluster of actor and worker nodes, with optional Redis and NATS.
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.27.0-0"
