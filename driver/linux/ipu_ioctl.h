/* SPDX-License-Identifier: (GPL-2.0-only WITH Linux-syscall-note) OR MIT */
/*!
 * @file
 * The ioctl interface of /dev/ipuN. docs/linux.md is the manual.
 */
#ifndef IPU_IOCTL_H
#define IPU_IOCTL_H

#include <linux/ioctl.h>
#include <linux/types.h>

/*! Configuration space. The other regions are the BARs of the same numbers. */
#define IPU_REGION_CONFIG 7

/*! An access of aligned 32-bit words, or a read of configuration space. */
struct ipu_access {
	__u32 region;
	__u32 bytes;
	__u64 offset;
	__u64 data; /*!< A pointer in the caller's memory. */
};

/*! A buffer of zeros that the device can reach. */
struct ipu_buffer {
	__u64 bytes;	   /*!< In: from 1 to IPU_MAX_BUFFER_BYTES. */
	__u64 address;	   /*!< Out: where the device sees it. */
	__u64 mmap_offset; /*!< Out: for mmap(2), with MAP_SHARED. */
};

#define IPU_MAX_BUFFER_BYTES (1ULL << 32)

#define IPU_IOCTL_TYPE 0xc7
#define IPU_IOCTL_READ _IOW(IPU_IOCTL_TYPE, 0, struct ipu_access)
#define IPU_IOCTL_WRITE _IOW(IPU_IOCTL_TYPE, 1, struct ipu_access)
#define IPU_IOCTL_ALLOCATE _IOWR(IPU_IOCTL_TYPE, 2, struct ipu_buffer)
/*! Frees the buffer that mmap_offset names. The other members are ignored. */
#define IPU_IOCTL_FREE _IOW(IPU_IOCTL_TYPE, 3, struct ipu_buffer)
/*!
 * Waits for an interrupt. The argument is the time-out in milliseconds.
 * Returns 1 if an interrupt has come since the last call, and otherwise 0.
 */
#define IPU_IOCTL_WAIT _IO(IPU_IOCTL_TYPE, 4)
/*! Performs a function-level reset, and then enables DMA and interrupts. */
#define IPU_IOCTL_RESET _IO(IPU_IOCTL_TYPE, 5)

#endif
