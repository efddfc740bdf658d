apiVersion: v2
name: fairwatch
description: A watchdog for provably-fair casinos on Solana
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.27.0-0"
keywords: [solana, provably-fair, audit, monitoring]
