// A chip's barrier. Tiles enrol for a sync ahead of time; the two quiet wires then time it; and afterwards a scan
// names the tiles that go on. docs/rtl-blocks.md has the pins and their timing.
module ipu_sync #(
    parameter integer TILE_BITS = 11
) (
    input logic clk,
    input logic rst_n,

    input logic [TILE_BITS-1:0] cfg_last_tile,
    input logic [         13:0] cfg_tiles_per_column,
    input logic [         16:0] cfg_base_cycles,
    input logic [          9:0] cfg_column_cycles,

    input  logic                 enrol_valid,
    output logic                 enrol_ready,
    input  logic                 enrol_end,
    input  logic [TILE_BITS-1:0] enrol_tile,
    input  logic [         31:0] enrol_skip,
    input  logic                 enrol_set,

    input  logic [1:0] quiet,
    output logic       waiting,

    output logic       release_valid,
    input  logic       release_ready,
    output logic [1:0] release_sets,

    output logic                 wake_valid,
    input  logic                 wake_ready,
    output logic [TILE_BITS-1:0] wake_tile,
    output logic                 done
);
  localparam logic [2:0] CLEAR = 3'd0, ENROL = 3'd1, WAIT = 3'd2, SPINE = 3'd3, SCAN = 3'd4, DRAIN = 3'd5;

  logic [2:0] state;
  logic [31:0] number;  // Of this sync.
  logic [1:0] taking_part;
  logic [23:0] latency, remaining;
  logic [13:0] place_in_column;
  logic [TILE_BITS-1:0] tile;

  // For each tile: whether it is held, and the number of the sync that lets it go.
  logic [32:0] held[0:(1<<TILE_BITS)-1];
  logic [32:0] entry;
  logic entry_valid;

  wire at_last_tile = tile == cfg_last_tile;
  wire enrols = enrol_valid && enrol_ready && !enrol_end;
  wire scan_moves = !wake_valid || wake_ready;
  wire [31:0] last_skipped = enrol_skip == 32'd0 ? number : number + enrol_skip - 32'd1;

  assign enrol_ready = state == ENROL;
  assign release_sets = taking_part == 2'b00 ? 2'b11 : taking_part;
  assign waiting = state == WAIT && (quiet & release_sets) != release_sets;
  assign release_valid = state == SPINE && remaining == 24'd0;
  assign wake_valid = entry_valid && entry == {1'b1, number};
  assign done = state == DRAIN && scan_moves;

  wire writes = state == CLEAR || enrols || (wake_valid && wake_ready);
  wire [TILE_BITS-1:0] written = state == CLEAR ? tile : enrols ? enrol_tile : wake_tile;

  always_ff @(posedge clk) begin
    if (writes) held[written] <= {enrols, last_skipped};
    if (state == SCAN && scan_moves) entry <= held[tile];
  end

  always_ff @(posedge clk) begin
    if (!rst_n) begin
      state <= CLEAR;
      number <= 32'd0;
      taking_part <= 2'b00;
      latency <= {7'd0, cfg_base_cycles};
      remaining <= 24'd0;
      place_in_column <= 14'd0;
      tile <= '0;
      wake_tile <= '0;
      entry_valid <= 1'b0;
    end else begin
      case (state)
        // The same sweep measures the spine: each column after the first adds to the latency.
        CLEAR: begin
          tile <= tile + 1'b1;
          place_in_column <= place_in_column + 14'd1;
          if (place_in_column == cfg_tiles_per_column) begin
            place_in_column <= 14'd1;
            latency <= latency + {14'd0, cfg_column_cycles};
          end
          if (at_last_tile) state <= ENROL;
        end
        ENROL: begin
          if (enrols && enrol_skip == 32'd0) taking_part[enrol_set] <= 1'b1;
          if (enrol_valid && enrol_end) state <= WAIT;
        end
        WAIT: begin
          remaining <= latency - 24'd1;
          if (!waiting) state <= SPINE;
        end
        SPINE: begin
          tile <= '0;
          if (!release_valid) remaining <= remaining - 24'd1;
          else if (release_ready) state <= SCAN;
        end
        SCAN:
        if (scan_moves) begin
          entry_valid <= 1'b1;
          wake_tile <= tile;
          tile <= tile + 1'b1;
          if (at_last_tile) state <= DRAIN;
        end
        default:
        if (done) begin
          entry_valid <= 1'b0;
          taking_part <= 2'b00;
          number <= number + 32'd1;
          state <= ENROL;
        end
      endcase
    end
  end
endmodule
