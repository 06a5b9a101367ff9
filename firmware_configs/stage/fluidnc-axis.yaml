  {letter}:
    steps_per_mm: {steps_per_mm}
    max_rate_mm_per_min: {rate_mm_min}
    acceleration_mm_per_sec2: {acceleration_mm_s2}
    max_travel_mm: {travel_mm}
    soft_limits: true
    homing:
      cycle: {cycle}
      allow_single_axis: true
      positive_direction: false
      mpos_mm: 0
      feed_mm_per_min: {locate_mm_min}
      seek_mm_per_min: {seek_mm_min}
    motor0:
      hard_limits: true
      pulloff_mm: {pull_off_mm}
