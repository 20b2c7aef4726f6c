// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The PCI function: probing, interrupts, resets, errors and removal. */

#include <linux/dma-mapping.h>
#include <linux/idr.h>
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/slab.h>

#include "ipu.h"

#define IPU_MAX_DEVICES 256

static dev_t ipu_first_number;
static DEFINE_IDA(ipu_minors);
static struct class ipu_class = { .name = "ipu" };

static void ipu_wake_owner(struct ipu *ipu)
{
	atomic_set(&ipu->has_news, 1);
	wake_up_interruptible(&ipu->news);
}

/* The owner reads and clears INTERRUPTS itself. */
static irqreturn_t ipu_interrupt(int irq, void *data)
{
	struct ipu *ipu = data;

	atomic64_inc(&ipu->interrupts);
	ipu_wake_owner(ipu);
	return IRQ_HANDLED;
}

static int ipu_enable(struct ipu *ipu)
{
	struct pci_dev *pdev = ipu->pdev;
	int err;

	err = pci_alloc_irq_vectors(pdev, 1, 1, PCI_IRQ_MSIX);
	if (err < 0)
		return err;
	err = request_irq(pci_irq_vector(pdev, 0), ipu_interrupt, 0,
			  dev_name(&ipu->dev), ipu);
	if (err) {
		pci_free_irq_vectors(pdev);
		return err;
	}
	atomic_set(&ipu->has_news, 0);
	pci_set_master(pdev);
	ipu->is_enabled = true;
	return 0;
}

/* Afterwards the device touches no memory and sends no interrupt. */
void ipu_disable(struct ipu *ipu)
{
	if (!ipu->is_enabled)
		return;
	ipu->is_enabled = false;
	writeq(IPU_CONTROL_STOP, ipu->registers + IPU_REG_CONTROL);
	/* The write is posted, and this read flushes it. */
	readl(ipu->registers + IPU_REG_STATE);
	pci_clear_master(ipu->pdev);
	free_irq(pci_irq_vector(ipu->pdev, 0), ipu);
	pci_free_irq_vectors(ipu->pdev);
	ipu_wake_owner(ipu);
}

/* Leaves the device as at power-on, but enabled. */
int ipu_reset(struct ipu *ipu)
{
	int err;

	if (!ipu->pdev || !pci_device_is_present(ipu->pdev))
		return -ENODEV;
	/*
	 * A removal holds the PCI device's lock while it waits for ours, so
	 * waiting for that lock here could deadlock.
	 */
	if (!pci_dev_trylock(ipu->pdev))
		return -EAGAIN;
	ipu_disable(ipu);
	err = pci_reset_function_locked(ipu->pdev);
	if (!err) {
		/* The reset has used up the copy that ipu_slot_reset() needs.
		 */
		pci_save_state(ipu->pdev);
		ipu->resets++;
		err = ipu_enable(ipu);
	}
	pci_dev_unlock(ipu->pdev);
	return err;
}

static void ipu_release_device(struct device *dev)
{
	struct ipu *ipu = container_of(dev, struct ipu, dev);

	ida_free(&ipu_minors, MINOR(dev->devt));
	xa_destroy(&ipu->buffers);
	kfree(ipu);
}

static int ipu_map_function(struct ipu *ipu)
{
	struct pci_dev *pdev = ipu->pdev;
	int err;

	err = pcim_enable_device(pdev);
	if (err)
		return err;
	err = pcim_iomap_regions(
		pdev, BIT(IPU_BAR_REGISTERS) | BIT(IPU_BAR_DESCRIPTION), "ipu");
	if (err)
		return err;
	ipu->registers = pcim_iomap_table(pdev)[IPU_BAR_REGISTERS];
	ipu->description = pcim_iomap_table(pdev)[IPU_BAR_DESCRIPTION];
	if (readq(ipu->registers + IPU_REG_ID) != IPU_ID ||
	    readq(ipu->registers + IPU_REG_VERSION) != IPU_VERSION)
		return dev_err_probe(&pdev->dev, -ENODEV,
				     "its register map is not known\n");
	dma_set_max_seg_size(&pdev->dev, UINT_MAX);
	return dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
}

static int ipu_probe(struct pci_dev *pdev, const struct pci_device_id *id)
{
	struct ipu *ipu;
	int minor, err;

	ipu = kzalloc(sizeof(*ipu), GFP_KERNEL);
	if (!ipu)
		return -ENOMEM;
	minor = ida_alloc_max(&ipu_minors, IPU_MAX_DEVICES - 1, GFP_KERNEL);
	if (minor < 0) {
		kfree(ipu);
		return minor;
	}
	ipu->pdev = pdev;
	mutex_init(&ipu->lock);
	xa_init_flags(&ipu->buffers, XA_FLAGS_ALLOC1);
	init_waitqueue_head(&ipu->news);
	device_initialize(&ipu->dev);
	ipu->dev.class = &ipu_class;
	ipu->dev.parent = &pdev->dev;
	ipu->dev.devt = ipu_first_number + minor;
	ipu->dev.groups = ipu_groups;
	ipu->dev.release = ipu_release_device;
	cdev_init(&ipu->cdev, &ipu_file_operations);
	ipu->cdev.owner = THIS_MODULE;
	pci_set_drvdata(pdev, ipu);

	err = dev_set_name(&ipu->dev, "ipu%d", minor);
	if (!err)
		err = ipu_map_function(ipu);
	if (!err)
		err = pci_save_state(pdev);
	if (!err)
		err = cdev_device_add(&ipu->cdev, &ipu->dev);
	if (err)
		put_device(&ipu->dev);
	return err;
}

/* It does not wait for the owner, who finds that the device reads as ones. */
static void ipu_remove(struct pci_dev *pdev)
{
	struct ipu *ipu = pci_get_drvdata(pdev);

	cdev_device_del(&ipu->cdev, &ipu->dev);
	mutex_lock(&ipu->lock);
	ipu_disable(ipu);
	ipu_orphan_buffers(ipu);
	ipu->pdev = NULL;
	mutex_unlock(&ipu->lock);
	put_device(&ipu->dev);
}

static void ipu_shutdown(struct pci_dev *pdev)
{
	struct ipu *ipu = pci_get_drvdata(pdev);

	mutex_lock(&ipu->lock);
	ipu_disable(ipu);
	mutex_unlock(&ipu->lock);
}

/* A reset through sysfs ends the owner's work, as an error on the bus does. */
static void ipu_reset_prepare(struct pci_dev *pdev)
{
	struct ipu *ipu = pci_get_drvdata(pdev);

	/* ipu_reset() comes here too, with the lock held and this flag off. */
	if (READ_ONCE(ipu->is_enabled))
		ipu_shutdown(pdev);
}

static pci_ers_result_t ipu_error_detected(struct pci_dev *pdev,
					   pci_channel_state_t state)
{
	ipu_shutdown(pdev);
	return state == pci_channel_io_perm_failure ? PCI_ERS_RESULT_DISCONNECT
						    : PCI_ERS_RESULT_NEED_RESET;
}

/*
 * A reset of the link has cleared the BARs. The next open, or IPU_IOCTL_RESET,
 * does the rest.
 */
static pci_ers_result_t ipu_slot_reset(struct pci_dev *pdev)
{
	pci_restore_state(pdev);
	pci_save_state(pdev);
	return PCI_ERS_RESULT_RECOVERED;
}

static const struct pci_error_handlers ipu_error_handlers = {
	.error_detected = ipu_error_detected,
	.slot_reset = ipu_slot_reset,
	.reset_prepare = ipu_reset_prepare,
};

static const struct pci_device_id ipu_ids[] = {
	{ PCI_DEVICE(0x1234, 0x1472) },
	{},
};
MODULE_DEVICE_TABLE(pci, ipu_ids);

static struct pci_driver ipu_driver = {
	.name = "ipu",
	.id_table = ipu_ids,
	.probe = ipu_probe,
	.remove = ipu_remove,
	.shutdown = ipu_shutdown,
	.err_handler = &ipu_error_handlers,
};

static int __init ipu_init(void)
{
	int err;

	err = alloc_chrdev_region(&ipu_first_number, 0, IPU_MAX_DEVICES, "ipu");
	if (err)
		return err;
	err = class_register(&ipu_class);
	if (err)
		goto unregister_numbers;
	err = pci_register_driver(&ipu_driver);
	if (!err)
		return 0;

	class_unregister(&ipu_class);
unregister_numbers:
	unregister_chrdev_region(ipu_first_number, IPU_MAX_DEVICES);
	return err;
}
module_init(ipu_init);

static void __exit ipu_exit(void)
{
	pci_unregister_driver(&ipu_driver);
	class_unregister(&ipu_class);
	unregister_chrdev_region(ipu_first_number, IPU_MAX_DEVICES);
}
module_exit(ipu_exit);

MODULE_DESCRIPTION("Driver for the IPU of ipusim");
MODULE_LICENSE("Dual MIT/GPL");
