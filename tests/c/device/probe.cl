__kernel __attribute__((reqd_work_group_size(4, 1, 1))) void add(__global int *values, int amount)
{
    __local int staged[300];
    staged[get_local_id(0)] = values[get_global_id(0)];
    values[get_global_id(0)] = staged[get_local_id(0)] + amount;
}
