// The pins of an AXI4 subordinate, with nothing behind them. The cocotb test drives the subordinate's side.
module axi_port (
    input logic aclk,
    input logic aresetn,

    input logic s_axi_awvalid, s_axi_awready,
    input logic [3:0] s_axi_awid,
    input logic [31:0] s_axi_awaddr,
    input logic [7:0] s_axi_awlen,
    input logic [2:0] s_axi_awsize,
    input logic [1:0] s_axi_awburst,

    input logic s_axi_wvalid, s_axi_wready, s_axi_wlast,
    input logic [511:0] s_axi_wdata,
    input logic [63:0] s_axi_wstrb,

    input logic s_axi_bvalid, s_axi_bready,
    input logic [3:0] s_axi_bid,
    input logic [1:0] s_axi_bresp,

    input logic s_axi_arvalid, s_axi_arready,
    input logic [3:0] s_axi_arid,
    input logic [31:0] s_axi_araddr,
    input logic [7:0] s_axi_arlen,
    input logic [2:0] s_axi_arsize,
    input logic [1:0] s_axi_arburst,

    input logic s_axi_rvalid, s_axi_rready, s_axi_rlast,
    input logic [3:0] s_axi_rid,
    input logic [511:0] s_axi_rdata,
    input logic [1:0] s_axi_rresp
);
endmodule
