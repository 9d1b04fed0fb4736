def doubled(x):
    return 2 * x


only_on_gpu = doubled
