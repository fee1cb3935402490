"""From a confirmed fault to a finding: the entry, the region, the pattern, the cause, the layer."""
