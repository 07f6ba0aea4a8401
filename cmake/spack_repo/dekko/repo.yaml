repo:
  namespace: dekko
  api: v2.0
