# Only fraud is ever reported, and up to a month late. Silence stands for "genuine".
tasks:
  payments:
    predictions: {topic: payments.scored}
    labels: {topic: payments.chargebacks}
    classes: [genuine, fraud]
    positive: fraud
    horizon: 30d
    default_label: {value: genuine, after: 30d}
    windows:
      # By when the label came. It shows recall at once.
      - 1d
      # One day's predictions, a month on, when their labels are in. Trust this one for precision.
      - {name: mature, span: 1d, clock: prediction, delay: 30d}
    alerts:
      - {metric: recall}
      - {feed: labels_stalled}
      - {metric: precision, below: 0.3, window: mature}
