groups:
  - name: eddy
    rules:
      - alert: EddyDown
        expr: up{job="eddy"} == 0
        for: 2m
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: EddyCheckpointsFail
        expr: eddy_jobs_with_checkpoint_error > 0
        for: 5m
        annotations:
          summary: "A crash would lose the recent steps of jobs of {{ $labels.tenant }}. Their status has the cause."
      - alert: EddyTenantsFileWrong
        expr: eddy_tenants_file_current == 0
        for: 1m
        annotations:
          summary: The tenants file cannot be used, so the credentials before it still hold. The log has the cause.
