/* The processor quota of a container. */
#ifndef LINNET_PLATFORM_LINUX_CGROUP_H
#define LINNET_PLATFORM_LINUX_CGROUP_H

/* The quota, in whole processors, of the groups listed in the file `membership`, in a cgroup tree
 * mounted at `root`. 0 if there is none. */
int os_cgroup_quota(const char *membership, const char *root);

#endif
