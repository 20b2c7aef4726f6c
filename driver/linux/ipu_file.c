// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* /dev/ipuN: its one owner, and that owner's requests. */

#include <linux/capability.h>
#include <linux/fs.h>
#include <linux/iommu.h>
#include <linux/module.h>
#include <linux/slab.h>
#include <linux/uaccess.h>

#include "ipu.h"

#define IPU_MAX_ACCESS_BYTES 0x4000

/* The owner chooses DMA addresses, so only an IOMMU can confine it. */
static bool ipu_may_own(struct ipu *ipu)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(&ipu->pdev->dev);

	return (domain && domain->type == IOMMU_DOMAIN_DMA) ||
	       capable(CAP_SYS_RAWIO);
}

static int ipu_open(struct inode *inode, struct file *file)
{
	struct ipu *ipu = container_of(inode->i_cdev, struct ipu, cdev);
	int err;

	mutex_lock(&ipu->lock);
	if (!ipu->pdev)
		err = -ENODEV;
	else if (!ipu_may_own(ipu))
		err = -EPERM;
	else if (ipu->owner)
		err = -EBUSY;
	else
		err = ipu_reset(ipu);
	if (!err) {
		ipu->owner = file;
		ipu->opens++;
		file->private_data = ipu;
	}
	mutex_unlock(&ipu->lock);
	return err ?: nonseekable_open(inode, file);
}

static int ipu_release(struct inode *inode, struct file *file)
{
	struct ipu *ipu = file->private_data;

	mutex_lock(&ipu->lock);
	ipu_disable(ipu);
	ipu_free_all(ipu);
	ipu->owner = NULL;
	mutex_unlock(&ipu->lock);
	return 0;
}

static int ipu_read_config(struct ipu *ipu, u32 offset, u8 *data, u32 bytes)
{
	u32 i;

	if (offset + bytes > PCI_CFG_SPACE_SIZE)
		return -EINVAL;
	for (i = 0; i < bytes; i++)
		pci_read_config_byte(ipu->pdev, offset + i, &data[i]);
	return 0;
}

static int ipu_access_bar(struct ipu *ipu, const struct ipu_access *access,
			  u8 *data, bool write)
{
	bool is_registers = access->region == IPU_BAR_REGISTERS;
	void __iomem *base = is_registers ? ipu->registers : ipu->description;
	u32 done, step;

	if (!is_registers && access->region != IPU_BAR_DESCRIPTION)
		return -EPERM;
	if (!IS_ALIGNED(access->offset | access->bytes, 4) ||
	    access->offset + access->bytes >
		    pci_resource_len(ipu->pdev, access->region))
		return -EINVAL;
	/* A write of one half of a register acts at once, so none is split. */
	step = IS_ALIGNED(access->offset | access->bytes, 8) ? 8 : 4;
	base += access->offset;
	for (done = 0; done < access->bytes; done += step) {
		if (write && step == 8)
			writeq(le64_to_cpup((__le64 *)&data[done]),
			       base + done);
		else if (write)
			writel(le32_to_cpup((__le32 *)&data[done]),
			       base + done);
		else if (step == 8)
			*(__le64 *)&data[done] =
				cpu_to_le64(readq(base + done));
		else
			*(__le32 *)&data[done] =
				cpu_to_le32(readl(base + done));
	}
	return 0;
}

static int ipu_access_locked(struct ipu *ipu, const struct ipu_access *access,
			     u8 *data, bool write)
{
	if (!ipu->is_enabled) {
		memset(data, 0xff, access->bytes);
		return 0;
	}
	if (access->region != IPU_REGION_CONFIG)
		return ipu_access_bar(ipu, access, data, write);
	/* Configuration space and the MSI-X table are the kernel's. */
	return write ? -EPERM
		     : ipu_read_config(ipu, access->offset, data,
				       access->bytes);
}

static int ipu_access(struct ipu *ipu, void __user *argument, bool write)
{
	struct ipu_access access;
	void __user *place;
	u8 *data;
	int err;

	if (copy_from_user(&access, argument, sizeof(access)))
		return -EFAULT;
	if (!access.bytes || access.bytes > IPU_MAX_ACCESS_BYTES ||
	    access.offset > IPU_MAX_ACCESS_BYTES)
		return -EINVAL;
	place = u64_to_user_ptr(access.data);
	data = write ? memdup_user(place, access.bytes)
		     : kzalloc(access.bytes, GFP_KERNEL);
	if (IS_ERR_OR_NULL(data))
		return data ? PTR_ERR(data) : -ENOMEM;

	mutex_lock(&ipu->lock);
	err = ipu_access_locked(ipu, &access, data, write);
	mutex_unlock(&ipu->lock);

	if (!err && !write && copy_to_user(place, data, access.bytes))
		err = -EFAULT;
	kfree(data);
	return err;
}

static int ipu_change_buffers(struct ipu *ipu, void __user *argument,
			      bool allocate)
{
	struct ipu_buffer request;
	int err;

	if (copy_from_user(&request, argument, sizeof(request)))
		return -EFAULT;
	mutex_lock(&ipu->lock);
	err = allocate ? ipu_allocate(ipu, &request)
		       : ipu_free(ipu, request.mmap_offset);
	mutex_unlock(&ipu->lock);
	if (!err && allocate &&
	    copy_to_user(argument, &request, sizeof(request)))
		return -EFAULT;
	return err;
}

static long ipu_wait(struct ipu *ipu, unsigned int milliseconds)
{
	long left = wait_event_interruptible_timeout(
		ipu->news, atomic_xchg(&ipu->has_news, 0),
		msecs_to_jiffies(milliseconds));

	return left < 0 ? left : left > 0;
}

static long ipu_ioctl(struct file *file, unsigned int command,
		      unsigned long argument)
{
	void __user *pointer = (void __user *)argument;
	struct ipu *ipu = file->private_data;
	int err;

	switch (command) {
	case IPU_IOCTL_READ:
	case IPU_IOCTL_WRITE:
		return ipu_access(ipu, pointer, command == IPU_IOCTL_WRITE);
	case IPU_IOCTL_ALLOCATE:
	case IPU_IOCTL_FREE:
		return ipu_change_buffers(ipu, pointer,
					  command == IPU_IOCTL_ALLOCATE);
	case IPU_IOCTL_WAIT:
		return ipu_wait(ipu, argument);
	case IPU_IOCTL_RESET:
		mutex_lock(&ipu->lock);
		err = ipu_reset(ipu);
		mutex_unlock(&ipu->lock);
		return err;
	default:
		return -ENOTTY;
	}
}

const struct file_operations ipu_file_operations = {
	.owner = THIS_MODULE,
	.open = ipu_open,
	.release = ipu_release,
	.unlocked_ioctl = ipu_ioctl,
	.compat_ioctl = compat_ptr_ioctl,
	.mmap = ipu_mmap,
};
