apiVersion: v2
name: recallwatch
description: Joins a classifier's predictions with late ground truth and alerts when recall drops.
version: 0.1.0
appVersion: "0.1.0"
